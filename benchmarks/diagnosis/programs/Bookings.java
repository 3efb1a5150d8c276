import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.Semaphore;

/** `Bookings COUNT`: six threads book so many seats each, over a pool of connections. */
public class Bookings {
    static Semaphore pool;

    static void borrowConnection() {
        pool.acquireUninterruptibly();
    }

    static void runQuery() {
        try {
            Thread.sleep(10);
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    static void book(int count) {
        for (int n = 0; n < count; n++) {
            borrowConnection();
            runQuery();
            pool.release();
        }
    }

    public static void main(String[] args) throws Exception {
        String size = Files.readString(Path.of("/tmp/etc/pool_size")).trim();
        pool = new Semaphore(Integer.parseInt(size), true);
        for (int n = 0; n < 6; n++) new Thread(() -> book(Integer.parseInt(args[0]))).start();
    }
}
