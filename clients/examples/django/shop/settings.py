import os
from pathlib import Path

CACHES = {
    "default": {
        "BACKEND": "herdless.django.HerdlessCache",
        "LOCATION": os.environ.get("HERDLESS_URL", "redis://127.0.0.1:6379"),
        "OPTIONS": {"grace": 300},
    }
}
# For {% cache_tag %}.
INSTALLED_APPS = ["herdless.django"]

CATALOG_URL = os.environ.get("CATALOG_URL", "http://127.0.0.1:8100")
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
ROOT_URLCONF = "shop.urls"
SECRET_KEY = "only an example"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [Path(__file__).parent.parent / "templates"],
    }
]
