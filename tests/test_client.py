import inspect

import rasidnet
from rasidnet.planning.job_options import JobOptions, TableOptions
from rasidnet.planning.job_spec import JobSpec
from rasidnet_cli.main import dispatch_command

CLI_ONLY_PARAMETERS = {"db", "broker", "as_json", "processes", "problem", "file"}


def get_option_names(command_name):
    return {
        parameter.name for parameter in dispatch_command.commands[command_name].params
    } - CLI_ONLY_PARAMETERS


def test_every_public_method_has_a_readable_signature_and_a_docstring():
    methods = [method for name, method in inspect.getmembers(rasidnet.Client, callable) if name[0] != "_"]
    assert len(methods) > 20
    for method in *methods, rasidnet.train, rasidnet.load:
        assert inspect.signature(method).return_annotation is not inspect.Signature.empty
        assert method.__doc__


def test_job_options_agree_in_the_spec_the_client_and_the_cli():
    spec_fields = set(JobSpec.model_fields) - {"problem"} | {"spec", "suite"}
    assert JobOptions.__optional_keys__ == spec_fields == get_option_names("run")
    assert TableOptions.__optional_keys__ == get_option_names("inspect")
