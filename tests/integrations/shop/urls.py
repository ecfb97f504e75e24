from django.contrib import admin
from django.urls import path

from .models import Customer, Order


class OrderInline(admin.TabularInline):
    model = Order


admin.site.register(Customer, inlines=[OrderInline])
urlpatterns = [path("admin/", admin.site.urls)]
