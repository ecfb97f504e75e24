"""A project with the app. `LEDGER` holds further settings, as JSON."""

import json
import os
import sys

if not os.environ.get("LEDGER_APIS"):
    sys.modules.update(dict.fromkeys(["rest_framework", "ninja", "django_filters"]))  # slow to import

SECRET_KEY = "test"
TIME_ZONE = "Asia/Shanghai"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["ringid.integrations.django", "ledger"]  # the example has the other order
globals().update(json.loads(os.environ["LEDGER"]))
if "mysql" in os.environ["LEDGER"]:
    import pymysql

    pymysql.install_as_MySQLdb()
