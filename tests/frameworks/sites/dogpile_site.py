from dogpile.cache import make_region
from worker import URL, load, serve

region = make_region(key_mangler=lambda key: f"dogpile:{key}")
region.configure("dogpile.cache.redis", arguments={"url": URL, "redis_expiration_time": 600})


@region.cache_on_arguments()
def product(id):
    return load(f"product {id}")


serve(lambda job: product(job.split()[1]))
