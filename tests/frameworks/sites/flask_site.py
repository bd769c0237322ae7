from flask import Flask
from flask_caching import Cache
from worker import URL, load, serve

app = Flask(__name__)
cache = Cache(app, config={"CACHE_TYPE": "RedisCache", "CACHE_REDIS_URL": URL})


@app.get("/page/<id>")
@cache.cached(600)
def page(id):
    return load(f"page {id}")


@cache.memoize(600)
def memoized(id):
    return load(f"product {id}")


@app.get("/product/<id>")
def product(id):
    return memoized(id)


serve(lambda job: app.test_client().get("/" + job.replace(" ", "/")).text)
