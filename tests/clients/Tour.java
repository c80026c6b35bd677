// Java's HttpClient against the service, for http2.test.js. It prints what it saw, a line a step.
// Usage: java Tour.java URL [CERTIFICATE]

import java.io.FileInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.stream.IntStream;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

class Tour {
    static String base;

    static SSLContext trusting(String path) throws Exception {
        var store = KeyStore.getInstance(KeyStore.getDefaultType());
        store.load(null);
        var certificate =
                CertificateFactory.getInstance("X.509").generateCertificate(new FileInputStream(path));
        store.setCertificateEntry("lapse", certificate);
        var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(store);
        var context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        return context;
    }

    static HttpRequest request(String method, String path, String body) {
        return HttpRequest.newBuilder(URI.create(base + path))
                .method(method, body == null ? BodyPublishers.noBody() : BodyPublishers.ofString(body))
                .build();
    }

    public static void main(String[] arguments) throws Exception {
        base = arguments[0];
        var builder = HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY);
        var client = (arguments.length > 1 ? builder.sslContext(trusting(arguments[1])) : builder).build();
        var text = BodyHandlers.ofString();
        var events = client.send(request("GET", "/events", null), BodyHandlers.ofLines());
        System.out.println(events.version());

        String value = "0123456789".repeat(100_000);
        System.out.println(client.send(request("PUT", "/keys/a", value), text).statusCode());
        System.out.println(client.send(request("GET", "/keys/a", null), text).body().equals(value));
        System.out.println(client.send(request("PUT", "/keys/a?tll=1", "1"), text).statusCode());
        System.out.println(client.send(request("PUT", "/keys/a", value.repeat(3)), text).statusCode());
        IntStream.range(0, 50)
                .mapToObj(i -> client.sendAsync(request("POST", "/keys/n?incr=1", null), text))
                .toList()
                .forEach(reply -> reply.join());
        System.out.println(client.send(request("GET", "/keys/n", null), text).body());
        client.send(request("PUT", "/keys/brief?ttl=1ms", "1"), text);
        System.out.println(events.body().anyMatch("event: expired"::equals));
    }
}
