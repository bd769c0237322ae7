// Stock go-redis and rueidis, against the servers that test_stock_clients.py starts.
package frameworks

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
)

const patience = 30 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting")
		}
	}
}

// keys are enough to reach every node of a cluster.
func keys(t *testing.T) (keys []string) {
	for n := range 30 {
		keys = append(keys, fmt.Sprint(t.Name(), n))
	}
	return keys
}

func withGoRedis(t *testing.T, test func(*testing.T, redis.UniversalClient)) {
	for _, name := range []string{"ALONE", "CLUSTER"} {
		t.Run(name, func(t *testing.T) {
			port := must(strconv.Atoi(os.Getenv(name + "_PORT")))
			client := redis.NewUniversalClient(&redis.UniversalOptions{
				Addrs:         []string{fmt.Sprint("127.0.0.1:", port)},
				IsClusterMode: name == "CLUSTER",
			})
			defer client.Close()
			test(t, client)
		})
	}
}

// withRueidis lets rueidis find out for itself whether it has reached a cluster.
func withRueidis(t *testing.T, test func(*testing.T, rueidis.Client, redis.UniversalClient)) {
	withGoRedis(t, func(t *testing.T, other redis.UniversalClient) {
		var addresses []string
		switch other := other.(type) {
		case *redis.Client:
			addresses = []string{other.Options().Addr}
		case *redis.ClusterClient:
			addresses = other.Options().Addrs
		}
		client := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: addresses}))
		defer client.Close()
		test(t, client, other)
	})
}

func TestGoRedisPipelinesTypedReplies(t *testing.T) {
	withGoRedis(t, func(t *testing.T, client redis.UniversalClient) {
		ctx, pipeline := t.Context(), client.Pipeline()
		var reads []*redis.MapStringStringCmd
		for _, key := range keys(t) {
			pipeline.HSet(ctx, key, "name", key)
			reads = append(reads, pipeline.HGetAll(ctx, key))
		}
		must(pipeline.Exec(ctx))
		for n, key := range keys(t) {
			expect(t, reads[n].Val(), map[string]string{"name": key})
		}
		rank := redis.Z{Score: 1.5, Member: "x"}
		must(client.ZAdd(ctx, "go:ranks", rank).Result())
		expect(t, must(client.ZRangeWithScores(ctx, "go:ranks", 0, -1).Result()), []redis.Z{rank})
		expect(t, errors.Is(client.Get(ctx, "go:absent").Err(), redis.Nil), true)
	})
}

func TestGoRedisTransactionsAndScripts(t *testing.T) {
	withGoRedis(t, func(t *testing.T, client redis.UniversalClient) {
		ctx, key := t.Context(), t.Name()
		increment := func(meanwhile func()) error {
			return client.Watch(ctx, func(tx *redis.Tx) error {
				meanwhile()
				_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, key).Err() })
				return err
			}, key)
		}
		expect(t, errors.Is(increment(func() { client.Set(ctx, key, 10, 0) }), redis.TxFailedErr), true)
		expect(t, increment(func() {}), nil)
		add := redis.NewScript("return redis.call('INCRBY', KEYS[1], ARGV[1])")
		expect(t, must(add.Run(ctx, client, []string{key}, 5).Int()), 16)
	})
}

func TestGoRedisPubSubAndStreams(t *testing.T) {
	withGoRedis(t, func(t *testing.T, client redis.UniversalClient) {
		ctx := t.Context()
		subscription := client.Subscribe(ctx, "go:news")
		defer subscription.Close()
		must(subscription.ReceiveTimeout(ctx, patience))
		must(client.Publish(ctx, "go:news", "hello").Result())
		expect(t, must(subscription.ReceiveTimeout(ctx, patience)).(*redis.Message).Payload, "hello")

		fields := map[string]any{"a": "b"}
		must(client.XGroupCreateMkStream(ctx, "go:log", "group", "$").Result())
		id := must(client.XAdd(ctx, &redis.XAddArgs{Stream: "go:log", Values: fields}).Result())
		read := &redis.XReadGroupArgs{Group: "group", Consumer: "ann", Streams: []string{"go:log", ">"}}
		expect(t, must(client.XReadGroup(ctx, read).Result())[0].Messages, []redis.XMessage{{ID: id, Values: fields}})
		expect(t, must(client.XInfoGroups(ctx, "go:log").Result())[0].Pending, 1)
		expect(t, must(client.XInfoStream(ctx, "go:log").Result()).LastGeneratedID, id)
	})
}

func TestRueidisCachesUntilAKeyChanges(t *testing.T) {
	withRueidis(t, func(t *testing.T, client rueidis.Client, other redis.UniversalClient) {
		ctx := t.Context()
		for _, key := range keys(t) {
			get := func() rueidis.RedisResult {
				return client.DoCache(ctx, client.B().Get().Key(key).Cache(), time.Hour)
			}
			must(other.Set(ctx, key, "old", 10*time.Minute).Result())
			first, second := get(), get()
			expect(t, []bool{first.IsCacheHit(), second.IsCacheHit()}, []bool{false, true})
			expect(t, must(second.ToString()), "old")
			expect(t, second.CacheTTL() <= 600, true)

			must(other.Set(ctx, key, "new", 0).Result())
			eventually(t, func() bool { return must(get().ToString()) == "new" })
			must(other.PExpire(ctx, key, time.Millisecond).Result())
			eventually(t, func() bool { return rueidis.IsRedisNil(get().Error()) })
		}
	})
}

func TestRueidisCachesMissesOfABatch(t *testing.T) {
	withRueidis(t, func(t *testing.T, client rueidis.Client, other redis.UniversalClient) {
		ctx := t.Context()
		found := func() (count int) {
			for _, reply := range must(rueidis.MGetCache(client, ctx, time.Hour, keys(t))) {
				if !reply.IsNil() {
					count++
				}
			}
			return count
		}
		expect(t, found(), 0)
		for _, key := range keys(t) {
			must(other.Set(ctx, key, key, 0).Result())
		}
		eventually(t, func() bool { return found() == len(keys(t)) })
	})
}
