<?php

// PHP's own sessions, kept by phpredis. A new one is a miss and then a write, just like a load.
require __DIR__ . '/worker.php';

ini_set('session.save_handler', 'redis');
ini_set('session.save_path', str_replace('redis:', 'tcp:', $argv[1]));

serve(function ($kind, $id, $load) {
    session_id(md5($id));
    session_start();
    $_SESSION['visits'] = ($_SESSION['visits'] ?? 0) + 1;
    $page = $load();
    session_write_close();
    return $page;
});
