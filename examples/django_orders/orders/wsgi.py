import os

from django.core.wsgi import get_wsgi_application

import ringid

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "orders.settings")
application = get_wsgi_application()

ringid.next_id()  # optional: a wrong RINGID_URL stops the server now, rather than fail the first order
