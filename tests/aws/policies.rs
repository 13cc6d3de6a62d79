//! The permissions of the stack's IAM policies and function roles.

use skep_test_support::{
    command::{TestCli, select_columns},
    emulator::{EmulatedStack, run_aws, run_aws_with_env},
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

use crate::SKEP;

/// Returns `true` if the put succeeds, and `false` if access is denied. Panics on any other error.
fn try_put_object(user: &[(String, String)], bucket: &str, key: &str, body: impl AsRef<[u8]>) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, body).unwrap();
    let output = run_aws_with_env(
        user,
        &["s3api", "put-object", "--bucket", bucket, "--key", key, "--body", file.path().to_str().unwrap()],
    );
    if output.exit_code == 0 {
        return true;
    }
    output.assert_stderr_contains("AccessDenied");
    false
}

#[test]
fn each_policy_allows_only_its_own_operations() {
    let stack = EmulatedStack::deploy("policies", &[]);
    let uploads_bucket = stack.output("UploadsBucket");
    let data_bucket = stack.output("DataBucket");
    let targets = [(uploads_bucket, "fleet/x"), (uploads_bucket, "devices/DEV-2/x"), (data_bucket, "raw/x")];
    for (policy, allowed) in
        [("Shipper", [true, false, false]), ("Operator", [false; 3]), ("Analyst", [false; 3]), ("Device", [false; 3])]
    {
        let user = stack.create_iam_user(policy);
        assert_eq!(targets.map(|(bucket, key)| try_put_object(&user, bucket, key, "")), allowed, "{policy}");
    }
    let shipper = stack.create_iam_user("Shipper");
    for prefix in ["", "devices/"] {
        run_aws_with_env(&shipper, &["s3api", "list-objects-v2", "--bucket", uploads_bucket, "--prefix", prefix])
            .assert_stderr_contains("AccessDenied");
    }
    run_aws_with_env(
        &stack.create_iam_user("Analyst"),
        &["dynamodb", "scan", "--table-name", "policies-inventory_runs"],
    )
    .assert_exit_code(0);
    // The stream statuses of a large fleet are read with a table scan.
    run_aws_with_env(
        &stack.create_iam_user("Operator"),
        &["dynamodb", "scan", "--table-name", "policies-inventory_endpoints"],
    )
    .assert_exit_code(0);
    let analyst = stack.create_cli(SKEP, "Analyst");
    analyst.run(&["enroll", "DEV-1"]).assert_exit_code(3).assert_stderr_contains("AccessDenied");
    analyst
        .run_with_stdin(&["ingest", "-"], ScanBuilder::at_hour(1, &[]).to_ndjson())
        .assert_exit_code(3)
        .assert_stderr_contains("AccessDenied");
    assert_ne!(stack.create_cli(SKEP, "Shipper").run(&["endpoints"]).exit_code, 0);
}

#[test]
fn function_roles_cannot_delete_raw_and_have_only_their_required_read_access() {
    let stack = EmulatedStack::deploy("roles", &[]);
    let raw_object_arn = format!("arn:aws:s3:::{}/raw/x", stack.output("DataBucket"));
    let status_table_arn =
        run_aws(&["dynamodb", "describe-table", "--table-name", "roles-inventory_endpoints"])["Table"]["TableArn"]
            .take();
    for name in ["ReceiveRole", "LandRole", "PromoteRole", "UpkeepRole", "FeedRole"] {
        let role =
            run_aws(&["iam", "get-role", "--role-name", &stack.get_physical_resource_id(name)])["Role"]["Arn"].take();
        let is_allowed = |action: &str, resource: &str| {
            let mut args = vec!["iam", "simulate-principal-policy", "--policy-source-arn", role.as_str().unwrap()];
            args.extend(["--resource-arns", resource, "--action-names", action]);
            run_aws(&args)["EvaluationResults"][0]["EvalDecision"] == "allowed"
        };
        let allowed = ["s3:PutObject", "s3:DeleteObject", "s3:DeleteObjectVersion"]
            .map(|action| is_allowed(action, &raw_object_arn));
        assert_eq!(allowed, [name == "LandRole", false, false], "{name}");
        let may_read_urls = is_allowed("secretsmanager:GetSecretValue", stack.output("FeedUrlsSecret"));
        assert_eq!(may_read_urls, name == "FeedRole", "{name}");
        assert_eq!(
            is_allowed("dynamodb:Scan", status_table_arn.as_str().unwrap()),
            ["UpkeepRole", "FeedRole"].contains(&name),
            "{name}"
        );
    }
}

#[test]
fn device_upload_is_restricted_to_its_device_and_a_corrupt_upload_is_retained() {
    let stack = EmulatedStack::deploy("prefixes", &[]);
    let uploads_bucket = stack.output("UploadsBucket");
    assert!(try_put_object(
        &[],
        uploads_bucket,
        "devices/DEV-1/a b+c",
        scans_to_ndjson(&[ScanBuilder::at_hour(1, &["a@1"]), ScanBuilder::at_hour(1, &[]).with_device_id("DEV-2")])
    ));
    assert!(try_put_object(&[], uploads_bucket, "fleet/corrupt", [0x1f, 0x8b, 8, 0, 0]));
    stack.wait_until_queues_empty();

    assert_eq!(TestCli::new_on_stack(SKEP, "prefixes").query_columns(&["runs"], "endpoint_id"), ["DEV-1"]);
    let quarantined_rows = TestCli::new_on_stack(SKEP, "prefixes").query_rows(&["quarantine", "list"]);
    let entries = select_columns(&quarantined_rows, "source reason");
    let names_both_devices = |reason: &String| reason.contains("DEV-2") && reason.contains("DEV-1");
    assert!(select_columns(&quarantined_rows, "reason").iter().any(names_both_devices), "{entries:?}");
    assert!(entries.iter().any(|entry| entry.contains("fleet/corrupt")), "{entries:?}");
    assert_eq!(
        run_aws(&["s3api", "list-objects-v2", "--bucket", uploads_bucket, "--query", "Contents[].Key"]),
        serde_json::json!(["fleet/corrupt"])
    );
}

#[test]
fn stack_outputs_and_function_environments_contain_no_secret() {
    let stack = EmulatedStack::deploy("secrets", &[("FleetKey", "a-key-for-the-fleet")]);
    let secret =
        run_aws(&["secretsmanager", "get-secret-value", "--secret-id", stack.output("DeviceSecret")])["SecretString"]
            .take();
    let secret = serde_json::from_str::<serde_json::Value>(secret.as_str().unwrap()).unwrap()["current"].take();
    let configuration = format!(
        "{} {}",
        run_aws(&["cloudformation", "describe-stacks", "--stack-name", "secrets"]),
        run_aws(&["lambda", "list-functions"])
    );
    assert!(configuration.contains("SKEP_FLEET_KEY_ARN"));
    assert!(!configuration.contains("a-key-for-the-fleet"));
    assert!(!configuration.contains(secret.as_str().unwrap()));
}
