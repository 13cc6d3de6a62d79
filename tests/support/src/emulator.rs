//! Deploys the real template to the AWS emulator that `scripts/emulate` runs, and operates the resulting stack.

use std::{collections::HashMap, process::Command};

use serde_json::{Value, json};

use crate::command::{CommandOutput, TestCli, run_process, wait_until};

pub struct EmulatedStack {
    pub name: String,
    outputs: HashMap<String, String>,
}

fn get_emulator_variable(name: &str) -> String {
    std::env::var(name).expect("these tests need the emulator; run them with scripts/test")
}

fn to_string_value(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// Runs the AWS CLI against the emulator, as the account root unless `env` has other credentials.
pub fn run_aws_with_env(env: &[(String, String)], args: &[&str]) -> CommandOutput {
    assert!(get_emulator_variable("AWS_ENDPOINT_URL").starts_with("https://127.0.0.1:"));
    run_process(Command::new("aws").args(args).envs(env.to_vec()), b"")
}

/// Runs the AWS CLI as the account root and asserts success. Returns its JSON output, or `Value::Null`.
pub fn run_aws(args: &[&str]) -> Value {
    serde_json::from_str(&run_aws_with_env(&[], args).assert_exit_code(0).stdout).unwrap_or_default()
}

impl EmulatedStack {
    /// Deploys a stack with `parameters` and `SummaryWaitSeconds=1`.
    pub fn deploy(name: &str, parameters: &[(&str, &str)]) -> Self {
        let template = format!("file://{}/template.yaml", get_emulator_variable("SKEP_EMULATOR"));
        let parameters = parameters.iter().chain(&[("SummaryWaitSeconds", "1")]);
        let parameters: Vec<_> =
            parameters.map(|(key, value)| format!("ParameterKey={key},ParameterValue={value}")).collect();
        let mut args = vec!["cloudformation", "create-stack", "--stack-name", name, "--template-body", &template];
        args.extend(["--capabilities", "CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND", "--parameters"]);
        args.extend(parameters.iter().map(String::as_str));
        run_aws(&args);

        let mut stack = Value::Null;
        wait_until("the stack is created", || {
            stack = run_aws(&["cloudformation", "describe-stacks", "--stack-name", name])["Stacks"][0].take();
            stack["StackStatus"] != "CREATE_IN_PROGRESS"
        });
        assert_eq!(stack["StackStatus"], "CREATE_COMPLETE", "{stack}");
        let outputs = stack["Outputs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|output| (to_string_value(&output["OutputKey"]), to_string_value(&output["OutputValue"])));
        Self { name: name.into(), outputs: outputs.collect() }
    }

    pub fn output(&self, key: &str) -> &str {
        &self.outputs[key]
    }

    pub fn get_physical_resource_id(&self, logical_id: &str) -> String {
        let response = run_aws(&[
            "cloudformation",
            "describe-stack-resource",
            "--stack-name",
            &self.name,
            "--logical-resource-id",
            logical_id,
        ]);
        response["StackResourceDetail"]["PhysicalResourceId"].as_str().unwrap().into()
    }

    /// Invokes the function whose logical id is `function`, and returns its response.
    pub fn invoke_function(&self, function: &str, event: &Value) -> Value {
        let response_file = tempfile::NamedTempFile::new().unwrap();
        let function = self.get_physical_resource_id(function);
        let event = event.to_string();
        // After its default timeout, the AWS CLI would invoke the function a second time.
        run_aws(&[
            "--cli-read-timeout=0",
            "lambda",
            "invoke",
            "--function-name",
            &function,
            "--payload",
            &event,
            response_file.path().to_str().unwrap(),
        ]);
        serde_json::from_reader(response_file).unwrap()
    }

    /// Enables or disables the SQS event source mapping of `function`.
    pub fn set_trigger_enabled(&self, function: &str, is_enabled: bool) {
        let triggers = run_aws(&[
            "lambda",
            "list-event-source-mappings",
            "--function-name",
            &self.get_physical_resource_id(function),
        ]);
        let mapping_id = triggers["EventSourceMappings"][0]["UUID"].as_str().unwrap();
        let flag = if is_enabled { "--enabled" } else { "--no-enabled" };
        run_aws(&["lambda", "update-event-source-mapping", "--uuid", mapping_id, flag]);
    }

    /// Subscribes a queue to the alert topic. The returned closure receives the alert texts since its last call.
    pub fn subscribe_to_alerts(&self) -> impl Fn() -> Vec<String> + use<> {
        let url = to_string_value(
            &run_aws(&["sqs", "create-queue", "--queue-name", &format!("{}-inbox", self.name)])["QueueUrl"],
        );
        let policy = json!({"Statement": [{
            "Effect": "Allow",
            "Principal": {"Service": "sns.amazonaws.com"},
            "Action": "sqs:SendMessage",
            "Resource": "*",
        }]});
        let policy = json!({"Policy": policy.to_string()}).to_string();
        run_aws(&["sqs", "set-queue-attributes", "--queue-url", &url, "--attributes", &policy]);
        let attributes =
            run_aws(&["sqs", "get-queue-attributes", "--queue-url", &url, "--attribute-names", "QueueArn"]);
        let topic = self.output("AlertTopic");
        let arn = to_string_value(&attributes["Attributes"]["QueueArn"]);
        run_aws(&["sns", "subscribe", "--topic-arn", topic, "--protocol", "sqs", "--notification-endpoint", &arn]);
        move || {
            let options = ["--max-number-of-messages", "10", "--visibility-timeout", "3600"];
            let response = run_aws(&[&["sqs", "receive-message", "--queue-url", &url], &options[..]].concat());
            let extract_alert = |message: &Value| {
                let notification: Value = serde_json::from_str(message["Body"].as_str().unwrap()).unwrap();
                to_string_value(&notification["Message"])
            };
            response["Messages"].as_array().into_iter().flatten().map(extract_alert).collect()
        }
    }

    /// Returns the emulator's base URL for the ingest function.
    pub fn function_url(&self) -> String {
        let id = self.output("IngestUrl").trim_start_matches("https://").split('.').next().unwrap();
        format!("{}/_aws/lambda-url/{id}", get_emulator_variable("AWS_ENDPOINT_URL"))
    }

    /// Creates a user with only the stack policies in `policies`, such as `Operator+Erase`. Returns the user's
    /// credentials as environment variables.
    pub fn create_iam_user(&self, policies: &str) -> Vec<(String, String)> {
        let user = format!("{}-{policies}-{}", self.name, fastrand::u32(..));
        run_aws(&["iam", "create-user", "--user-name", &user, "--tags", "Key=skep-device,Value=DEV-1"]);
        for policy in policies.split('+') {
            run_aws(&[
                "iam",
                "attach-user-policy",
                "--user-name",
                &user,
                "--policy-arn",
                self.output(&format!("{policy}Policy")),
            ]);
        }
        let key = run_aws(&["iam", "create-access-key", "--user-name", &user])["AccessKey"].take();
        let variables = [("AWS_ACCESS_KEY_ID", "AccessKeyId"), ("AWS_SECRET_ACCESS_KEY", "SecretAccessKey")];
        variables.map(|(name, field)| (name.into(), key[field].as_str().unwrap().into())).into()
    }

    /// Creates a CLI for this stack that runs as a new user with `policy`.
    pub fn create_cli(&self, binary: &str, policy: &str) -> TestCli {
        let mut cli = TestCli::new_on_stack(binary, &self.name);
        cli.env = self.create_iam_user(policy);
        cli
    }

    /// Waits until the land and promote queues are empty, and asserts that there are no dead letters.
    pub fn wait_until_queues_empty(&self) {
        let count_messages = |queue: &str| -> u64 {
            let response = run_aws(&[
                "sqs",
                "get-queue-attributes",
                "--queue-url",
                self.output(queue),
                "--attribute-names",
                "All",
            ]);
            let get_count = |kind| {
                response["Attributes"][format!("ApproximateNumberOfMessages{kind}")]
                    .as_str()
                    .unwrap()
                    .parse::<u64>()
                    .unwrap()
            };
            get_count("") + get_count("NotVisible") + get_count("Delayed")
        };
        wait_until("the queues are empty", || count_messages("LandQueue") == 0 && count_messages("PromoteQueue") == 0);
        assert_eq!(count_messages("LandDeadLetters") + count_messages("PromoteDeadLetters"), 0);
    }
}
