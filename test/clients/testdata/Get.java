import java.net.HttpURLConnection;
import java.net.URI;

public class Get {
    public static void main(String[] urls) throws Exception {
        for (String url : urls) {
            var connection = (HttpURLConnection) URI.create(url).toURL().openConnection();
            int status = connection.getResponseCode();
            System.out.println(status == 200 ? "200 " + new String(connection.getInputStream().readAllBytes()) : status);
        }
    }
}
