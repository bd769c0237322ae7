import java.net.URI;
import java.time.Duration;
import java.util.function.Supplier;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.params.SetParams;

/** GET and SET, each on a connection that it borrows from Jedis's pool. */
final class JedisProducts implements Site.Products {
  private final RedisClient jedis;
  private final Duration ttl;

  JedisProducts(URI cache, Duration ttl) {
    this.jedis = RedisClient.create(cache);
    this.ttl = ttl;
  }

  @Override
  public String find(String id, Supplier<String> load) {
    String product = jedis.get("product:" + id);
    if (product == null) {
      product = load.get();
      jedis.set("product:" + id, product, SetParams.setParams().ex(ttl.toSeconds()));
    }
    return product;
  }
}
