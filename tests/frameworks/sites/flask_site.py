from flask import Flask
from flask_caching import Cache
from worker import TTL, URL, load, serve_in_threads

app = Flask(__name__)
app.testing = True
cache = Cache(app, config={"CACHE_TYPE": "RedisCache", "CACHE_REDIS_URL": URL})


@app.get("/page/<id>")
@cache.cached(TTL)
def page(id):
    return load()


@cache.memoize(TTL)
def memoized(id):
    return load()


@app.get("/product/<id>")
def product(id):
    return memoized(id)


serve_in_threads(lambda kind, id: app.test_client().get(f"/{kind}/{id}").text)
