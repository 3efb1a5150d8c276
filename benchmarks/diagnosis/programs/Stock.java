import java.util.TreeMap;

/** `Stock BATCHES` moves goods between bins, and asks for a collection after each batch. */
public class Stock {
    static final TreeMap<Integer, int[]> bins = new TreeMap<>();

    static boolean isBalanced() {
        long sum = 0;
        for (int[] goods : bins.values()) sum += goods[0];
        return sum == 0;
    }

    static void moveGoods(int seed) {
        for (int n = 0; n < 2500; n++) {
            bins.get((seed + n) % bins.size())[0]--;
            bins.get((seed + 7 * n) % bins.size())[0]++;
        }
    }

    public static void main(String[] args) {
        for (int bin = 0; bin < 200_000; bin++) bins.put(bin, new int[1]);
        for (int batch = Integer.parseInt(args[0]); batch > 0; batch--) {
            for (int n = 0; n < 20; n++) {
                moveGoods(batch * n);
                assert isBalanced();
            }
            System.gc();
        }
    }
}
