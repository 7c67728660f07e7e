import java.io.InputStream;

/** Makes a class of a new name, runs it until it is compiled, and drops it, without end. It prints the count. */
public class Churn {
  public static class Turn00000000 implements Runnable {
    static long sink;

    static void step(int count) { for (int index = 0; index < count; index++) sink = sink * 31 + (sink >>> 7) + index; }

    public void run() { for (int round = 0; round < 500; round++) step(500); }
  }

  public static void main(String[] arguments) throws Exception {
    InputStream file = Churn.class.getResourceAsStream("Churn$Turn00000000.class");
    String original = new String(file.readAllBytes(), "ISO-8859-1");
    for (int turn = 1;; turn++) {
      byte[] bytes = original.replace("Turn00000000", String.format("Turn%08x", turn)).getBytes("ISO-8859-1");
      var loader = new ClassLoader() {
        Class<?> define() { return defineClass(null, bytes, 0, bytes.length); }
      };
      ((Runnable) loader.define().getConstructor().newInstance()).run();
      if (turn % 100 == 0) System.out.println(turn);
      if (turn % 1000 == 0) System.gc();
    }
  }
}
