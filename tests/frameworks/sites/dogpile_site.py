from dogpile.cache import make_region
from worker import TTL, URL, load, serve_in_processes

region = make_region(key_mangler=lambda key: f"dogpile:{key}")
region.configure("dogpile.cache.redis", arguments={"url": URL, "redis_expiration_time": TTL})


@region.cache_on_arguments()
def product(id):
    return load()


serve_in_processes(lambda kind, id: product(id))
