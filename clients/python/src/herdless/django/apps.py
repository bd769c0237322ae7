"""Install `herdless.django` as an app only for its template tag."""

from django.apps import AppConfig


class HerdlessConfig(AppConfig):
    name = "herdless.django"
    label = "herdless"
