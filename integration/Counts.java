import org.apache.spark.sql.SparkSession;

/** A JVM Spark job: counts a table's rows by shop. */
public class Counts {
    public static void main(String[] arguments) {
        SparkSession spark = SparkSession.builder().appName("counts").getOrCreate();
        spark.read().parquet(arguments[0]).groupBy("shop").count().write().parquet(arguments[1]);
        spark.stop();
    }
}
