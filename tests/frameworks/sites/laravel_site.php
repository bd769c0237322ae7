<?php

// The Cache facade is this repository. crowd.py describes how a site is driven.
require 'Illuminate/Cache/autoload.php';
require 'Illuminate/Redis/autoload.php';

[, $url, $workers] = $argv;
for ($started = 1; $started < $workers && pcntl_fork() > 0; $started++);
$server = ['host' => parse_url($url, PHP_URL_HOST), 'port' => parse_url($url, PHP_URL_PORT)];
$control = new Redis();
$control->connect($server['host'], $server['port']);
$connections = ['options' => ['prefix' => 'laravel_database_'], 'default' => $server];
$redis = new Illuminate\Redis\RedisManager(null, 'phpredis', $connections);
$cache = new Illuminate\Cache\Repository(new Illuminate\Cache\RedisStore($redis, 'laravel_cache'));

while (true) {
    $job = $control->blPop(['jobs'], 0)[1];
    [$kind, $id] = explode(' ', $job);
    $load = function () use ($control, $job) {
        $control->rPush('loads', $job);
        usleep(300000);
        return $job;
    };
    if ($kind === 'product') {
        $result = $cache->remember("product:$id", 600, $load);
    } elseif (($result = $cache->many(["price:$id"])["price:$id"]) === null) {
        $cache->putMany(["price:$id" => $result = $load()], 600);
    }
    $control->rPush('results', $result);
}
