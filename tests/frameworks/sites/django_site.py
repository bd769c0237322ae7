import django
from django.conf import settings
from django.core.cache import cache
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template import engines
from django.test import Client
from django.urls import path
from django.views.decorators.cache import cache_page
from worker import TTL, URL, load, serve_in_processes

settings.configure(
    ALLOWED_HOSTS=["testserver"],
    CACHES={"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": URL}},
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="test",
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
)
django.setup()
SIDEBAR = engines["django"].from_string("{% load cache %}{% cache ttl sidebar id %}{{ text }}{% endcache %}")


@cache_page(TTL)
def page(request, id):
    return HttpResponse(load())


@cache_page(TTL)
def moved(request, id):
    return redirect(f"/page/{id}")


def fragment(request, id):
    return HttpResponse(SIDEBAR.render({"id": id, "ttl": TTL, "text": load}))


def product(request, id):
    return HttpResponse(cache.get_or_set(f"product:{id}", load, TTL))


def prices(request, id):
    keys = [f"price:{id}", f"price:{id + 100}"]
    found = cache.get_many(keys)
    if missing := [key for key in keys if key not in found]:
        found |= dict.fromkeys(missing, load())
        cache.set_many({key: found[key] for key in missing}, TTL)
    return HttpResponse(found[keys[0]])


def visit(request, id):
    request.session["visits"] = request.session.get("visits", 0) + 1
    return HttpResponse(f"visit {request.session['visits']}")


urlpatterns = [
    path(f"{view.__name__}/<int:id>", view) for view in [page, moved, fragment, product, prices, visit]
]


def handle(kind, id):
    browser, address = Client(), f"/{kind}/{id}"
    if kind == "visit":
        # All come back with one session that has ended, and go on with new ones.
        browser.cookies["sessionid"] = id.rjust(32, "a")
        browser.get(address)
    response = browser.get(address)
    return response.headers.get("Location") or response.text


# These load Django's middleware and its client, which would spread out the first crowd.
Client().get("/")
cache.has_key("anything")
serve_in_processes(handle)
