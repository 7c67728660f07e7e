package shop;

import java.lang.management.ManagementFactory;
import java.util.zip.Deflater;

/** Usage: Cases SECONDS CASE... Each case runs for that much CPU time, with callers that are known. */
public class Cases {
  static volatile long sink;
  static long budget;

  static void burn(int count) {
    long sum = sink;
    for (long step = 0; step < count; step++) sum = sum * 31 + (sum >>> 7) + step;
    sink = sum;
  }

  static void repeat(Runnable work) {
    var threads = ManagementFactory.getThreadMXBean();
    long end = threads.getCurrentThreadCpuTime() + budget;
    while (threads.getCurrentThreadCpuTime() < end) work.run();
  }

  static void often() { burn(30000); }
  static void seldom() { burn(10000); }
  static void serve() {
    for (int round = 0; round < 10; round++) {
      often();
      seldom();
    }
  }

  static void descend(int depth) {
    if (depth == 0) repeat(() -> burn(500000));
    else descend(depth - 1);
  }

  interface Shape { int size(int scale); }
  static class Dot implements Shape { public int size(int scale) { return scale + 1; } }
  static class Line implements Shape { public int size(int scale) { return scale * 3; } }
  static class Square implements Shape { public int size(int scale) { return scale * scale; } }
  static final Shape[] SHAPES = {new Dot(), new Line(), new Square()};

  /** Its callees are nearly all prologue and epilogue, and are reached through a stub. */
  static void measure() {
    int total = 0;
    for (int index = 0; index < 50000; index++) total += SHAPES[index % 3].size(index);
    sink = total;
  }

  static void compress() {
    byte[] bytes = new byte[100000];
    new java.util.Random(1).nextBytes(bytes);
    Deflater deflater = new Deflater();
    deflater.setInput(bytes);
    deflater.finish();
    deflater.deflate(new byte[200000]);
    deflater.end();
  }

  /** Copies of it, alike but for their names, are loaded and unloaded in turn. */
  public static class Tenant0 implements Runnable {
    public void run() {
      long sum = 1;
      for (long step = 0; step < 50000; step++) sum = sum * 31 + (sum >>> 7) + step;
      if (sum == 0) throw new IllegalStateException();
    }
  }

  static int tenants = 10000;

  /** The last digit of its name is `number`. */
  static Runnable load(int number) throws Exception {
    byte[] original = Cases.class.getResourceAsStream("Cases$Tenant0.class").readAllBytes();
    String name = "T" + (++tenants * 10 + number);
    byte[] bytes = new String(original, "ISO-8859-1").replace("Tenant0", name).getBytes("ISO-8859-1");
    var loader = new ClassLoader() {
      Class<?> define() { return defineClass(null, bytes, 0, bytes.length); }
    };
    return (Runnable) loader.define().getConstructor().newInstance();
  }

  static void first() throws Exception { repeat(load(1)); }
  static void second() throws Exception { repeat(load(2)); }

  public static void main(String[] arguments) throws Exception {
    budget = (long) (Double.parseDouble(arguments[0]) * 1e9);
    for (int index = 1; index < arguments.length; index++) {
      switch (arguments[index]) {
        case "calls": repeat(Cases::serve); break;
        case "deep": descend(150); break;
        case "shapes": repeat(Cases::measure); break;
        case "native": repeat(Cases::compress); break;
        case "tenants":
          first();
          System.gc();
          second();
          System.gc();
          break;
        case "tenant": first(); break;
        case "await": System.in.read(); break;
        case "ready": System.out.println(); break;
        default: throw new IllegalArgumentException(arguments[index]);
      }
    }
  }
}
