/** The servers that test_stock_clients.py starts. */
enum Servers {
  ALONE,
  CLUSTER;

  static final String HOST = "127.0.0.1";

  int port() {
    return Integer.parseInt(System.getenv(name() + "_PORT"));
  }

  String url() {
    return "redis://" + HOST + ":" + port();
  }
}
