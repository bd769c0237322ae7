//! The cache against the real server.

/// Runs each `async fn(Scene)` against one server and against a cluster.
macro_rules! scenarios {
    ($($name:ident),* $(,)?) => {
        mod single {
            $(#[tokio::test]
            async fn $name() {
                super::$name(crate::scene::Scene::start(1).await).await;
            })*
        }

        #[cfg(feature = "cluster")]
        mod cluster {
            $(#[tokio::test]
            async fn $name() {
                super::$name(crate::scene::Scene::start(3).await).await;
            })*
        }
    };
}

#[macro_use]
extern crate herdless_needs;

mod answers;
mod cancellation;
mod connections;
#[cfg(feature = "sentinel")]
mod failover;
mod other_servers;
mod outages;
mod processes;
mod reads;
mod scene;
mod tags;
mod waits;
