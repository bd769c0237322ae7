import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisPubSub;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisClusterClient;
import redis.clients.jedis.Response;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.exceptions.JedisDataException;
import redis.clients.jedis.resps.Tuple;

class JedisTest {
  private static UnifiedJedis connect(Servers servers) {
    var address = new HostAndPort(Servers.HOST, servers.port());
    return servers == Servers.CLUSTER
        ? RedisClusterClient.create(address)
        : RedisClient.create(address);
  }

  @ParameterizedTest
  @EnumSource
  void pipelinesReachEachKeysNode(Servers servers) {
    try (var jedis = connect(servers)) {
      var reads = new ArrayList<Response<Map<String, String>>>();
      try (var pipeline = jedis.pipelined()) {
        for (int n = 0; n < 30; n++) {
          pipeline.hset("jedis:" + n, "id", "" + n);
          reads.add(pipeline.hgetAll("jedis:" + n));
        }
      }
      for (int n = 0; n < 30; n++) {
        assertEquals(Map.of("id", "" + n), reads.get(n).get());
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void typesScriptsAndErrors(Servers servers) {
    try (var jedis = connect(servers)) {
      jedis.zadd("jedis:ranks", 1.5, "x");
      assertEquals(List.of(new Tuple("x", 1.5)), jedis.zrangeWithScores("jedis:ranks", 0, -1));
      assertThrows(JedisDataException.class, () -> jedis.incr("jedis:ranks"));
      String add = jedis.scriptLoad("return redis.call('INCRBY', KEYS[1], ARGV[1])");
      assertEquals(5L, jedis.evalsha(add, List.of("jedis:count"), List.of("5")));
    }
  }

  @ParameterizedTest
  @EnumSource
  void aSubscriberGetsAMessage(Servers servers) {
    try (var jedis = connect(servers)) {
      var messages = new ArrayList<String>();
      var subscriber =
          new JedisPubSub() {
            @Override
            public void onSubscribe(String channel, int count) {
              jedis.publish(channel, "hello");
            }

            @Override
            public void onMessage(String channel, String message) {
              messages.add(message);
              unsubscribe();
            }
          };
      jedis.subscribe(subscriber, "jedis:news");
      assertEquals(List.of("hello"), messages);
    }
  }
}
