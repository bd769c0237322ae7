//! Twenty callers want one product, and the origin is asked once.
//!
//! Start herdless, then run `cargo run -p herdless-client --example products [redis://host:port]`.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use herdless_client::{BoxError, Cache, Options};

const PRODUCTS: Options = Options::ttl(Duration::from_secs(60)).grace(Duration::from_secs(300));
const PRICES: Options = Options::ttl(Duration::from_secs(10));

async fn query<T>(what: &str, row: T) -> Result<T, BoxError> {
    println!("origin: {what}");
    tokio::time::sleep(Duration::from_millis(200)).await;
    Ok(row)
}

async fn query_products(keys: Vec<String>) -> Result<HashMap<String, String>, BoxError> {
    let rows = keys.iter().map(|key| (key.clone(), "cup".to_owned())).collect();
    query(&keys.join(" "), rows).await
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).unwrap_or("redis://127.0.0.1:6379".into());
    let client = redis::Client::open(url)?;
    let cache = Cache::new(client.get_connection_manager().await?, client);
    cache.invalidate(["product:1", "product:2", "product:3", "price:1"]).await?;

    let product =
        || cache.get_or_load("product:1", || query("product:1", Some("kettle".to_owned())), PRODUCTS);
    let herd = try_join_all((0..20).map(|_| product())).await?;
    println!("{} callers got {:?}", herd.len(), herd[0]);

    let page =
        cache.get_or_load_many(["product:1", "product:2", "product:3"], query_products, PRODUCTS).await?;
    println!("a page of {} products", page.len());

    let price = cache.get_or_load_strict("price:1", || query("price:1", Some(1999)), PRICES).await?;
    println!("price: {price:?}");

    cache.mark_stale(["product:1"], None).await?;
    println!("served while it reloads: {:?}", product().await?);
    cache.close().await;
    Ok(())
}
