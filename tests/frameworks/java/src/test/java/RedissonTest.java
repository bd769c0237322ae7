import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.AfterParameterizedClassInvocation;
import org.junit.jupiter.params.BeforeParameterizedClassInvocation;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;
import org.redisson.Redisson;
import org.redisson.api.RMap;
import org.redisson.api.RMapCache;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

@ParameterizedClass
@EnumSource(Servers.class)
class RedissonTest {
  /** Redisson takes a number for the thread that owns a lock. */
  private static final long RIVAL = -1;

  private static RedissonClient redisson;

  @Parameter Servers servers;

  @BeforeParameterizedClassInvocation
  static void connect(Servers servers) {
    var config = new Config();
    if (servers == Servers.CLUSTER) {
      config.useClusterServers().addNodeAddress(servers.url());
    } else {
      config.useSingleServer().setAddress(servers.url());
    }
    redisson = Redisson.create(config);
  }

  @AfterParameterizedClassInvocation
  static void disconnect() {
    redisson.shutdown();
  }

  @Test
  void aLockIsReentrantAndPassesToItsWaiter() throws Exception {
    for (var lock :
        List.of(
            redisson.getLock("plain"),
            redisson.getFairLock("fair"),
            redisson.getReadWriteLock("shared").writeLock())) {
      lock.lock(1, HOURS);
      lock.lock(1, HOURS);
      var rival = lock.lockAsync(RIVAL).toCompletableFuture();
      lock.unlock();
      assertEquals(1, lock.getHoldCount());
      // Time to subscribe, so that only the message can wake it within the hour.
      Thread.sleep(200);
      assertFalse(rival.isDone());
      lock.unlock();
      rival.get();
      assertTrue(lock.isHeldByThread(RIVAL));
      assertFalse(lock.tryLock());
    }
  }

  @Test
  void aMapChangesAtomically() {
    RMap<String, String> map = redisson.getMap("map");
    assertNull(map.put("a", "old"));
    assertEquals("old", map.putIfAbsent("a", "other"));
    assertTrue(map.replace("a", "old", "new"));
    assertEquals("made", map.computeIfAbsent("b", key -> "made"));
    assertEquals(Map.of("a", "new", "b", "made"), Map.copyOf(map));
  }

  @Test
  void entriesOfAMapCacheExpireOneByOne() throws Exception {
    RMapCache<String, String> cache = redisson.getMapCache("cache");
    cache.put("lasting", "x", 1, HOURS);
    cache.put("brief", "y", 1, MILLISECONDS);
    Thread.sleep(10);
    assertNull(cache.get("brief"));
    assertEquals(Map.of("lasting", "x"), cache.readAllMap());
  }
}
