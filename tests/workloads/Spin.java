// Spends nearly all its time in hotLoop.
public class Spin {
  static volatile int result;

  static int hotLoop(int state) {
    for (int i = 0; i < 100_000; ++i) state = (state * 31 + i) ^ (state >>> 7);
    return state;
  }

  public static void main(String[] arguments) {
    for (int round = 0; round < 4000; ++round) result = hotLoop(result);
  }
}
