"""The project of `test_django_migrations.py`."""

import json
import os

DATABASES = {"default": json.loads(os.environ["PROJECT_DATABASE"])}
DEFAULT_AUTO_FIELD = "django.db.models." + os.environ.get("CRM_KEYS", "AutoField")  # whose 32 bits must grow
INSTALLED_APPS = ["crm"]
if os.environ.get("CRM_LOOSE_REFERENCES"):
    INSTALLED_APPS += [f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes")]
SILENCED_SYSTEM_CHECKS = [f"admin.E{n}" for n in range(400, 411)]  # only its log is used
TIME_ZONE = "Asia/Shanghai"
USE_TZ = not os.environ.get("CRM_LOCAL_TIMES")
