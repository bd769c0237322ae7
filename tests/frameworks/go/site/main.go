// GET and SET with go-redis, in one process with a goroutine for each worker.
// crowd.py describes how a site is driven.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

type site struct {
	cache *redis.Client
	ttl   time.Duration
}

func (s site) product(id string, load func() (string, error)) (string, error) {
	ctx, key := context.Background(), "product:"+id
	product, err := s.cache.Get(ctx, key).Result()
	if !errors.Is(err, redis.Nil) {
		return product, err
	}
	if product, err = load(); err != nil {
		return "", err
	}
	return product, s.cache.Set(ctx, key, product, s.ttl).Err()
}

func (s site) work(crowd net.Conn) {
	lines := bufio.NewScanner(crowd)
	load := func() (string, error) {
		fmt.Fprintln(crowd, "?")
		if !lines.Scan() || lines.Text() == "" {
			return "", errors.New("the origin failed")
		}
		return lines.Text(), nil
	}
	for lines.Scan() {
		answer, err := s.product(strings.Fields(lines.Text())[1], load)
		if err != nil {
			answer = err.Error()
		}
		fmt.Fprintln(crowd, answer)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	// The default pool has ten connections for each.
	runtime.GOMAXPROCS(2)
	options := must(redis.ParseURL(os.Args[1]))
	s := site{redis.NewClient(options), must(time.ParseDuration(os.Args[4] + "s"))}
	var workers sync.WaitGroup
	for range must(strconv.Atoi(os.Args[3])) {
		crowd := must(net.Dial("tcp", "127.0.0.1:"+os.Args[2]))
		workers.Go(func() { s.work(crowd) })
	}
	workers.Wait()
}
