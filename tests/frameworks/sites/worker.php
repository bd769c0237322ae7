<?php

// What the PHP sites share. crowd.py describes how a site is driven.
function serve(callable $handle): void
{
    [, , $port, $workers] = $_SERVER['argv'];
    for ($started = 1; $started < $workers && pcntl_fork() > 0; $started++);
    $crowd = stream_socket_client("tcp://127.0.0.1:$port");
    $load = function () use ($crowd) {
        fwrite($crowd, "?\n");
        return rtrim(fgets($crowd)) ?: throw new RuntimeException('the origin failed');
    };
    while ($job = fgets($crowd)) {
        [$kind, $id] = explode(' ', rtrim($job));
        try {
            $answer = $handle($kind, $id, $load);
        } catch (Exception $error) {
            $answer = $error->getMessage();
        }
        fwrite($crowd, "$answer\n");
    }
}
