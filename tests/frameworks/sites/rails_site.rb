# Rails.cache is this store. crowd.py describes how a site is driven.
require "logger"
require "socket"
require "active_support"
require "active_support/cache"
require "active_support/cache/redis_cache_store"

url, port, workers, ttl = ARGV
# Rails takes a time-out for a miss, and tells only this handler.
trouble = nil
note = ->(exception:, **) { trouble = exception.inspect }
cache = ActiveSupport::Cache.lookup_store(:redis_cache_store, url: url, namespace: "cache", error_handler: note)
(workers.to_i - 1).times { break if fork.nil? }
crowd = TCPSocket.new("127.0.0.1", port)

load = proc do
  crowd.write("?\n")
  crowd.gets(chomp: true).presence or raise "the origin failed"
end

crowd.each_line do |job|
  kind, id = job.split
  trouble = nil
  value =
    if kind == "product"
      cache.fetch(["product", id], expires_in: ttl.to_i, &load)
    else
      cache.fetch_multi("price/#{id}", expires_in: ttl.to_i, &load).values.first
    end
  crowd.write("#{trouble || value}\n")
rescue RuntimeError => e
  crowd.write("#{e.message}\n")
end
