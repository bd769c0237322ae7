import java.net.URI;
import java.time.Duration;
import java.util.function.Supplier;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Spring Cache over Lettuce, whose callers all share one socket. */
@EnableCaching
class SpringProducts implements Site.Products {
  static Site.Products start(URI cache, Duration ttl) {
    var lettuce = new LettuceConnectionFactory(cache.getHost(), cache.getPort());
    lettuce.start();
    var defaults = RedisCacheConfiguration.defaultCacheConfig().entryTtl(ttl);
    var context = new AnnotationConfigApplicationContext();
    context.registerBean(
        RedisCacheManager.class,
        () -> RedisCacheManager.builder(lettuce).cacheDefaults(defaults).build());
    context.register(SpringProducts.class);
    context.refresh();
    return context.getBean(Site.Products.class);
  }

  @Override
  @Cacheable(cacheNames = "product", key = "#p0")
  public String find(String id, Supplier<String> load) {
    return load.get();
  }
}
