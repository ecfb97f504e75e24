from ringid.integrations.pytest import ringid_memory  # noqa: F401
