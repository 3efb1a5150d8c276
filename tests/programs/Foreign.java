/** A daemon that computes and sleeps in turns. */
public class Foreign {
  static volatile long sink = 1;

  static long foreignHot(long x) {
    for (int n = 0; n < 20_000_000; n++) x = (x * 31 + n) % 1000003;
    return x;
  }

  public static void main(String[] args) throws Exception {
    for (int turn = 0; turn < 3; turn++) sink = foreignHot(sink);
    System.out.println("ready");
    while (true) {
      sink = foreignHot(sink);
      Thread.sleep(100);
    }
  }
}
