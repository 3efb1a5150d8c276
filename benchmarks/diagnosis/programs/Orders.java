/** `Orders ROUNDS` keeps a book of about 40 MB, and replaces its entries. */
public class Orders {
    static final long[][] book = new long[500_000][];

    static long price(long[] order, long seed) {
        for (int i = 0; i < 60; i++) order[i % order.length] += seed = seed * 31 + (seed >> 7);
        return seed;
    }

    public static void main(String[] args) {
        long seed = 1;
        for (int round = Integer.parseInt(args[0]); round > 0; round--)
            for (int i = 0; i < 100_000; i++)
                seed = price(book[(round * 100_000 + i) % book.length] = new long[8], seed + i);
        System.out.println(seed);
    }
}
