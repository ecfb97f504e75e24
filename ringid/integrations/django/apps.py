"""The app: `INSTALLED_APPS = [..., "ringid.integrations.django"]`."""

from django.apps import AppConfig
from django.core.checks import Tags, register
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, pre_migrate

from ringid import configured
from ringid.integrations.django import apis, checks, preparing, project, testing


class RingIdConfig(AppConfig):  # type: ignore[misc]
    name = "ringid.integrations.django"
    label = verbose_name = "ringid"

    def __init__(self, *args: object) -> None:
        """Not in `ready`, since an earlier app may take an ID in its own."""
        super().__init__(*args)
        configured.supplier, configured.serial_connection = project.arguments, project.serial_connection
        connection_created.connect(testing.follow)
        apis.load_integrations()

    def ready(self) -> None:
        pre_migrate.connect(preparing.prepare, sender=self)
        post_migrate.connect(preparing.forget_numbers, sender=self)
        register(checks.check_settings)
        register(checks.check_models, Tags.models)
        register(checks.check_deployment, deploy=True)
