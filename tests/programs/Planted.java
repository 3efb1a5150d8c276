import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Locale;

/** `java Planted N` works for about N seconds, and prints how many of them plantedHot took. */
public class Planted {
  static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
  static long hot, sink = 1;
  static int size;

  static long plantedHot(long x) {
    for (int n = 0; n < 7 * size; n++) x = (x * 31 + n) % 1000003;
    return x;
  }

  static long other(long x) {
    for (int n = 0; n < 3 * size; n++) x = (x * 37 + n) % 1000033;
    return x;
  }

  static void caller() {
    long began = CLOCK.getCurrentThreadCpuTime();
    sink = plantedHot(sink);
    hot += CLOCK.getCurrentThreadCpuTime() - began;
    sink = other(sink);
  }

  public static void main(String[] args) {
    // With more turns, plantedHot would be inlined, and a JVM's list of code would call it `caller`.
    size = (int) (200_000 * Double.parseDouble(args[0]));
    for (int turn = 0; turn < 100; turn++) caller();
    long total = CLOCK.getCurrentThreadCpuTime();
    System.out.printf(Locale.ROOT, "hot %.3f%ntotal %.3f%n", hot / 1e9, total / 1e9);
  }
}
