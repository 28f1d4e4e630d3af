"""A small Spark event log. The files in codecs/ are `text()`, written through Spark 4.3.0's own codec classes."""

import json

TASKS = 400


def events(tasks=TASKS):
    stage = {"Stage ID": 0, "Submission Time": 2000, "Completion Time": 9000}
    yield {"Event": "SparkListenerLogStart", "Spark Version": "3.5.1"}
    yield {
        "Event": "SparkListenerApplicationStart",
        "App Name": "café",
        "App ID": "application_1_0001",
        "Timestamp": 1000,
    }
    yield {"Event": "SparkListenerEnvironmentUpdate", "Spark Properties": {"spark.executor.memory": "2g"}}
    yield {"Event": "com.example.SomethingNew", "Task Info": [1, 2]}
    for index in range(tasks):
        place = {"Executor ID": str(index % 3), "Host": f"w{index % 3}"}
        yield {
            "Event": "SparkListenerTaskEnd",
            "Stage ID": 0,
            "Task End Reason": {"Reason": "Success"},
            "Task Info": {"Index": index, "Launch Time": 2000 + index, "Finish Time": 3000 + 7 * index} | place,
            "Task Metrics": {"Executor CPU Time": index**3},
        }
    yield {"Event": "SparkListenerStageCompleted", "Stage Info": stage}
    yield {"Event": "SparkListenerApplicationEnd", "Timestamp": 11_500}


def text():
    return "".join(json.dumps(event, separators=(",", ":"), ensure_ascii=False) + "\n" for event in events()).encode()
