from django.test import TestCase
from drf_spectacular.generators import SchemaGenerator
from rest_framework import routers, serializers, viewsets

from ringid.integrations.drf import IdModelSerializer

from ..models import Invoice, Label, Order, Payment, Product, Profile


def serializer_of(model, base):
    meta = type("Meta", (), {"model": model, "fields": "__all__"})
    return type(f"{model.__name__}Serializer", (base,), {"Meta": meta})


def route(model, base=IdModelSerializer, **more):
    members = {"queryset": model.objects.all(), "serializer_class": serializer_of(model, base), **more}
    router.register(model._meta.model_name, type("View", (viewsets.ModelViewSet,), members))


router = routers.SimpleRouter(trailing_slash=False)
for model in (Order, Profile, Label, Payment):
    route(model)
route(Invoice, lookup_field="public_id")
route(Product, serializers.ModelSerializer)


class Cases(TestCase):
    def setUp(self):
        self.document = SchemaGenerator(patterns=router.urls).get_schema(public=True)

    def types_in(self, name):
        properties = self.document["components"]["schemas"][name]["properties"]
        return {field: each.get("items", each)["type"] for field, each in properties.items()}

    def test_a_path_parameter_is_a_string(self):
        paths = {path: each["get"] for path, each in self.document["paths"].items() if "{" in path}
        assert {path: each["parameters"][0]["schema"]["type"] for path, each in paths.items()} == {
            "/order/{id}": "string",
            "/profile/{customer}": "string",
            "/invoice/{public_id}": "string",
            "/product/{id}": "string",
            "/label/{id}": "integer",
            "/payment/{id}": "integer",
        }

    def test_a_body_has_strings(self):
        order = self.types_in("Order")
        assert order.pop("label") == "integer"
        assert {*order.values(), *self.types_in("Invoice").values()} == {"string"}

    def test_a_plain_serializer_and_a_reference_to_another_field_have_strings_too(self):
        assert self.types_in("Product")["id"] == self.types_in("Product")["part_of"] == "string"
        assert self.types_in("Payment")["order"] == "string"
