from rest_framework import routers, serializers, viewsets

from orders.models import Order


class OrderSerializer(serializers.ModelSerializer):
    class Meta:
        model = Order
        fields = ("id", "number", "item", "replaces")


class Orders(viewsets.ModelViewSet):
    queryset = Order.objects.order_by("id")
    serializer_class = OrderSerializer


router = routers.SimpleRouter(trailing_slash=False)
router.register("orders", Orders)
urlpatterns = router.urls
