"""A Celery task that takes IDs. See README.md in this folder."""

import os

from celery import Celery

import ringid

broker_url = os.environ.get("BROKER_URL", "redis://localhost:6379/1")
app = Celery("celery_orders", broker=broker_url, backend=broker_url)


@app.task
def number_orders(count):
    """Strings, since whatever reads the result may round a number."""
    return [str(id) for id in ringid.next_ids(count)]
