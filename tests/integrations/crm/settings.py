"""The project of `test_django_migrations.py`."""

import json
import os

DATABASES = {"default": json.loads(os.environ["PROJECT_DATABASE"])}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"  # 32 bits, so that the columns must grow too
INSTALLED_APPS = ["crm"]
if os.environ.get("CRM_LOOSE_REFERENCES"):
    INSTALLED_APPS += [f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes")]
SILENCED_SYSTEM_CHECKS = [f"admin.E{n}" for n in range(400, 411)]  # only its log is used
TIME_ZONE = "Asia/Shanghai"
USE_TZ = not os.environ.get("CRM_LOCAL_TIMES")
