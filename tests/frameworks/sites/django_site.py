import django
from django.conf import settings
from django.core.cache import cache
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template import engines
from django.test import Client
from django.urls import path
from django.views.decorators.cache import cache_page
from worker import URL, load, serve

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
SIDEBAR = engines["django"].from_string("{% load cache %}{% cache 600 sidebar id %}{{ text }}{% endcache %}")


@cache_page(600)
def page(request, id):
    return HttpResponse(load(f"page {id}"))


@cache_page(600)
def moved(request, id):
    return redirect(f"/page/{id}")


def fragment(request, id):
    return HttpResponse(SIDEBAR.render({"id": id, "text": lambda: load(f"fragment {id}")}))


def product(request, id):
    return HttpResponse(cache.get_or_set(f"product:{id}", lambda: load(f"product {id}"), 600))


def prices(request, id):
    keys = [f"price:{id}", f"price:{id + 100}"]
    found = cache.get_many(keys)
    if missing := [key for key in keys if key not in found]:
        found |= dict.fromkeys(missing, load(f"prices {id}"))
        cache.set_many({key: found[key] for key in missing}, 600)
    return HttpResponse(found[keys[0]])


def visit(request, id):
    request.session["visits"] = request.session.get("visits", 0) + 1
    return HttpResponse(f"visit {request.session['visits']}")


urlpatterns = [
    path(f"{view.__name__}/<int:id>", view) for view in [page, moved, fragment, product, prices, visit]
]


def handle(job):
    browser, address = Client(), "/" + job.replace(" ", "/")
    if job.startswith("visit"):
        # All come back with one session that has ended, and go on with new ones.
        browser.cookies["sessionid"] = "0a" * 16
        browser.get(address)
    response = browser.get(address)
    return response.headers.get("Location") or response.content


# Its first request loads Django's middleware, which would spread out the first crowd.
Client().get("/")
serve(handle)
