import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.net.Socket;
import java.net.URI;
import java.time.Duration;
import java.util.function.Supplier;

/** One process with a thread for each worker. crowd.py describes how a site is driven. */
public final class Site {
  private Site() {}

  /** What a site does for a request. */
  public interface Products {
    String find(String id, Supplier<String> load);
  }

  public static void main(String[] arguments) throws IOException {
    var cache = URI.create(arguments[0]);
    var ttl = Duration.ofSeconds(Long.parseLong(arguments[3]));
    Products products =
        arguments[4].equals("spring")
            ? SpringProducts.start(cache, ttl)
            : new JedisProducts(cache, ttl);
    for (int worker = 0; worker < Integer.parseInt(arguments[2]); worker++) {
      var socket = new Socket("127.0.0.1", Integer.parseInt(arguments[1]));
      var in = new BufferedReader(new InputStreamReader(socket.getInputStream()));
      var out = new PrintWriter(socket.getOutputStream(), true);
      new Thread(() -> in.lines().forEach(job -> out.println(answer(products, job, in, out))))
          .start();
    }
  }

  private static String answer(Products products, String job, BufferedReader in, PrintWriter out) {
    try {
      return products.find(job.split(" ")[1], () -> load(in, out));
    } catch (RuntimeException error) {
      return error.toString().replace('\n', ' ');
    }
  }

  private static String load(BufferedReader in, PrintWriter out) {
    out.println("?");
    try {
      String value = in.readLine();
      if (value.isEmpty()) {
        throw new IOException("the origin failed");
      }
      return value;
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
