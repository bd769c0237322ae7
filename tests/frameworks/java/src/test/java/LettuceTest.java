import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.lettuce.core.KeyValue;
import io.lettuce.core.RedisClient;
import io.lettuce.core.ScanArgs;
import io.lettuce.core.ScanIterator;
import io.lettuce.core.ScoredValue;
import io.lettuce.core.ScriptOutputType;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.api.sync.RedisClusterCommands;
import io.lettuce.core.pubsub.RedisPubSubAdapter;
import io.lettuce.core.pubsub.StatefulRedisPubSubConnection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class LettuceTest {
  @Test
  void alone() throws Exception {
    try (var client = RedisClient.create(Servers.ALONE.url())) {
      var redis = client.connect().sync();
      exercise(redis, client.connectPubSub());

      redis.watch("lettuce:count");
      client.connect().sync().incr("lettuce:count");
      redis.multi();
      redis.incr("lettuce:count");
      assertTrue(redis.exec().wasDiscarded());
    }
  }

  @Test
  void inACluster() throws Exception {
    try (var client = RedisClusterClient.create(Servers.CLUSTER.url())) {
      exercise(client.connect().sync(), client.connectPubSub());
      assertEquals(3, client.getPartitions().size());
      client.getPartitions().forEach(node -> assertFalse(node.hasNoSlots()));
    }
  }

  private static void exercise(
      RedisClusterCommands<String, String> redis,
      StatefulRedisPubSubConnection<String, String> subscriber)
      throws Exception {
    var keys = IntStream.range(0, 30).mapToObj(n -> "lettuce:row:" + n).toList();
    redis.mset(keys.stream().collect(Collectors.toMap(key -> key, key -> key)));
    assertEquals(
        keys, redis.mget(keys.toArray(String[]::new)).stream().map(KeyValue::getValue).toList());
    var scan = ScanIterator.scan(redis, ScanArgs.Builder.matches("lettuce:row:*"));
    assertEquals(keys.size(), scan.stream().distinct().count());

    redis.hset("lettuce:user", "name", "Zoë");
    assertEquals(Map.of("name", "Zoë"), redis.hgetall("lettuce:user"));
    redis.zadd("lettuce:ranks", 1.5, "x");
    assertEquals(
        List.of(ScoredValue.just(1.5, "x")), redis.zrangeWithScores("lettuce:ranks", 0, -1));
    String count = redis.scriptLoad("return redis.call('INCR', KEYS[1])");
    assertEquals(1L, redis.<Long>evalsha(count, ScriptOutputType.INTEGER, "lettuce:count"));

    var heard = new CompletableFuture<String>();
    subscriber.addListener(
        new RedisPubSubAdapter<>() {
          @Override
          public void message(String channel, String message) {
            heard.complete(message);
          }
        });
    subscriber.sync().subscribe("lettuce:news");
    redis.publish("lettuce:news", "hello");
    assertEquals("hello", heard.get());
  }
}
