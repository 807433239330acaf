import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;

/** Counts requests, and collects garbage at each. */
public class Server {
    static int count;

    public static void main(String[] arguments) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 8000), 0);
        server.createContext("/", exchange -> {
            System.gc();
            byte[] body = String.valueOf(++count).getBytes();
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.start();
        System.out.println("up");
    }
}
