from flask import Flask
from flask_caching import Cache


def test_flask_caching_caches_views_and_memoizes(server):
    app, calls = Flask(__name__), []
    cache = Cache(app, config={"CACHE_TYPE": "RedisCache", "CACHE_REDIS_URL": server.url})

    @cache.memoize(600)
    def square(number):
        calls.append(number)
        return number * number

    @app.get("/<int:number>")
    @cache.cached(600)
    def page(number):
        calls.append("page")
        return str(square(number))

    assert [app.test_client().get("/3").text for _ in range(2)] == ["9", "9"]
    with app.app_context():
        assert square(3) == 9
        assert calls == ["page", 3]
        cache.delete_memoized(square)
        assert square(3) == 9
        cache.clear()
    assert app.test_client().get("/3").text == "9"
    assert calls == ["page", 3, 3, "page", 3]
