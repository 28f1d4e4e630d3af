import java.io.File;
import java.util.Map;
import java.util.TreeMap;
import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** Prints what Hadoop's own Configuration makes of each folder's site files, a line of JSON each. */
public class Effective {
    private static final String[] FILES = {
        "core-site.xml", "hdfs-site.xml", "mapred-site.xml", "yarn-site.xml", "capacity-scheduler.xml"
    };

    public static void main(String[] folders) throws Exception {
        // Loading these classes registers their old names and their stock files.
        new HdfsConfiguration();
        new JobConf();
        new YarnConfiguration();
        for (String folder : folders) {
            Configuration conf = new Configuration();
            for (String name : FILES) {
                if (new File(folder, name).exists()) {
                    conf.addResource(new Path(new File(folder, name).toURI()));
                }
            }
            Map<String, String> values = new TreeMap<>();
            for (Map.Entry<String, String> entry : conf) {
                String[] sources = conf.getPropertySources(entry.getKey());
                boolean isStock = sources != null && sources[sources.length - 1].endsWith("-default.xml");
                if (!isStock && !Configuration.isDeprecated(entry.getKey())) {
                    values.put(entry.getKey(), conf.get(entry.getKey()));
                }
            }
            System.out.println(new ObjectMapper().writeValueAsString(values));
        }
    }
}
