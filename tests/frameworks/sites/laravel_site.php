<?php

// The Cache facade is this repository.
require 'Illuminate/Cache/autoload.php';
require 'Illuminate/Redis/autoload.php';
require __DIR__ . '/worker.php';

[, $url, , , $ttl] = $argv;
$server = ['host' => parse_url($url, PHP_URL_HOST), 'port' => parse_url($url, PHP_URL_PORT)];
$connections = ['options' => ['prefix' => 'laravel_database_'], 'default' => $server];
$redis = new Illuminate\Redis\RedisManager(null, 'phpredis', $connections);
$cache = new Illuminate\Cache\Repository(new Illuminate\Cache\RedisStore($redis, 'laravel_cache'));

serve(function ($kind, $id, $load) use ($cache, $ttl) {
    if ($kind === 'product') {
        return $cache->remember("product:$id", (int) $ttl, $load);
    }
    if ($kind === 'quota') {
        $limiter = new Illuminate\Cache\RateLimiter($cache);
        if ($limiter->tooManyAttempts(sha1($id), 1000)) {
            return 'refused';
        }
        $limiter->hit(sha1($id), (int) $ttl);
        return $load();
    }
    if (($price = $cache->many(["price:$id"])["price:$id"]) === null) {
        $cache->putMany(["price:$id" => $price = $load()], (int) $ttl);
    }
    return $price;
});
