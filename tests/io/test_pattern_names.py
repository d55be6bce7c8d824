import provfair


def test_columns_named_like_patterns_change_nothing(tmp_path):
    lists, providers = tmp_path / "lists.csv", tmp_path / "providers.csv"
    lists.write_text("user,item,rank,^a.*$,*\nu,a,1,x,y\nv,a,1,z,y\nw,a,1,z,y\nx,b,1,z,y\n")
    providers.write_text("item,gender,*\na,male,1\nb,female,2\n")
    assert provfair.evaluate(lists, providers=providers, by="gender").metrics["delta_e"] == 0.25
