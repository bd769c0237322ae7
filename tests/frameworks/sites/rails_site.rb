# Rails.cache is this store. crowd.py describes how a site is driven.
require "logger"
require "active_support"
require "active_support/cache"
require "active_support/cache/redis_cache_store"

url, workers = ARGV
(workers.to_i - 1).times { break if fork.nil? }
control = Redis.new(url: url)
cache = ActiveSupport::Cache.lookup_store(:redis_cache_store, url: url, namespace: "cache", read_timeout: 5)

loop do
  job = control.blpop("jobs", timeout: 0)[1]
  kind, id = job.split
  load = proc do
    control.rpush("loads", job)
    sleep 0.3
    job
  end
  result =
    if kind == "product"
      cache.fetch(["product", id], expires_in: 600, &load)
    else
      cache.fetch_multi("price/#{id}", expires_in: 600, &load).values.first
    end
  control.rpush("results", result)
end
