import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;

/** A driver that ignores -D. Its last arguments are the seconds that each map sleeps, the input and the output. */
public final class Deaf {
    public static final class Sleeper extends Mapper<Object, Object, Object, Object> {
        @Override
        protected void setup(Context context) throws InterruptedException {
            Thread.sleep(1000L * context.getConfiguration().getInt("deaf.seconds", 0));
        }
    }

    public static void main(String[] arguments) throws Exception {
        int count = arguments.length;
        Job job = Job.getInstance(new Configuration(), "deaf");
        job.getConfiguration().set("deaf.seconds", arguments[count - 3]);
        job.setJarByClass(Deaf.class);
        job.setMapperClass(Sleeper.class);
        FileInputFormat.addInputPath(job, new Path(arguments[count - 2]));
        FileOutputFormat.setOutputPath(job, new Path(arguments[count - 1]));
        System.exit(job.waitForCompletion(true) ? 0 : 1);
    }
}
