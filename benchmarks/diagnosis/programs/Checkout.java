import java.io.File;
import java.util.concurrent.locks.LockSupport;

/** `Checkout COUNT`: eight threads serve so many orders each. With /tmp/etc/audit, they log. */
public class Checkout {
    static final boolean isAudited = new File("/tmp/etc/audit").exists();

    static synchronized void appendAudit() {
        LockSupport.parkNanos(3_500_000);
    }

    static void serve(int count) {
        for (int n = 0; n < count; n++) {
            LockSupport.parkNanos(10_000_000);
            if (isAudited) appendAudit();
        }
    }

    public static void main(String[] args) {
        for (int n = 0; n < 8; n++) new Thread(() -> serve(Integer.parseInt(args[0]))).start();
    }
}
